"""A `Backbone` is the module around a network of `transformers`. Each family of base models has a subclass."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code, counted, quoted, refusal, require_extra
from seqwright.layers import Shape
from seqwright.ops.dropout import dropout
from seqwright.pretrained.base_model_settings import BaseModelSettings, HeadKind
from seqwright.pretrained.hub import loading, quietly, require_own_shards

# Through these keys of a config, transformers would fetch and run code, or expect other weights.
_UNSAFE_KEYS = (
    *("_", "auto_map", "custom_pipelines", "attn_implementation", "experts_implementation"),
    *("quantization", "transformers_weights"),
)
# By default, transformers would fetch kernels from the Hub and run them, as soon as a model is on a GPU.
LOADING_OPTIONS = {"dtype": torch.float32, "use_kernels": False}
_LORA_DROPOUT = 0.05


def plain_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config without the keys that name code, or the folder of its maker."""
    return {key: value for key, value in config.items() if not key.startswith(_UNSAFE_KEYS)}


class Backbone(nn.Module):
    """A `Backbone` maps an input's stored `Sequences` to features, and padding changes none of them.

    Its weights are not initialised: they come from `published_weights`, or from a model file. A head that is one linear
    map is taken off, as the output has its own, which starts from those rows.
    """

    input_kind: ClassVar[str]  # the type of input that it reads
    input_name: ClassVar[str]  # in a model that is used without training
    model_types: ClassVar[tuple[str, ...]]
    usual_rate: ClassVar[float]  # of AdamW, when it is fine-tuned
    usual_steps: ClassVar[int]  # that a fine-tuning aims at
    largest_batch: ClassVar[int] = 32  # by default; in the same time, small batches make more updates
    heads: ClassVar[Mapping[str, HeadKind]]  # by how the name of the published class ends
    can_summarize: ClassVar[bool] = False  # whether it has a way of its own to one vector for a whole sequence

    def __init__(self, base: BaseModelSettings) -> None:
        super().__init__()
        self.base = base
        with quietly():
            kind, config = self.model_class(base), self.config_of(base)
            with torch.device("meta"):
                model = kind(config)
            if torch.get_default_device().type != "meta":
                # Nothing is drawn or written here. The library only makes the buffers that no file holds.
                empty = {name: torch.empty_like(each, device="cpu") for name, each in _own_tensors(model).items()}
                model = kind.from_pretrained(None, config=config, state_dict=empty, **LOADING_OPTIONS)
            self.trim(base, model)
            self.model: Any = model
            self._published_names = _published_names(model)
            self._choose_what_learns()
        for name, module in list(self.model.named_modules()):
            if type(module) is nn.Dropout:
                self.model.set_submodule(name, _TunedDropout(module.p))
        self.fixed = {each for each in self.model.parameters() if not each.requires_grad}
        self.train()

    @classmethod
    def recognizes(cls, config: Mapping[str, Any]) -> bool:
        return config.get("model_type") in cls.model_types

    @classmethod
    def rate_for(cls, base: BaseModelSettings) -> float:
        return cls.usual_rate

    @classmethod
    def steps_for(cls, base: BaseModelSettings) -> int:
        return cls.usual_steps

    @classmethod
    def largest_batch_for(cls, is_cpu: bool) -> int:
        return cls.largest_batch

    @classmethod
    def published_tasks(cls, base: BaseModelSettings) -> list[str]:
        """Return the words that the model has learnt to expect before a text, if it has any."""
        return []

    @classmethod
    def translates(cls, base: BaseModelSettings) -> bool:
        """Tell a model that has learnt from single sentences, and would lose most of a paragraph."""
        return False

    @classmethod
    @abstractmethod
    def model_class(cls, base: BaseModelSettings) -> Any:
        """Return the class of transformers to build."""

    @classmethod
    def config_of(cls, base: BaseModelSettings) -> Any:
        """Return the config of the network as it is used: cut, and with no randomness but dropout."""
        from transformers import AutoConfig

        config = AutoConfig.for_model(**plain_config(base.facts.config))
        if not base.is_whole:
            config.num_hidden_layers = base.depth
            if getattr(config, "layer_types", None):
                config.layer_types = config.layer_types[: base.depth]
        for key in ("layerdrop", "encoder_layerdrop", "decoder_layerdrop", "mask_time_prob", "mask_feature_prob"):
            if hasattr(config, key):
                setattr(config, key, 0.0)
        return config

    @classmethod
    def labels_in(cls, folder: Path, config: Any) -> list[str]:
        """Return what the rows of a published linear head stand for."""
        return [config.id2label[row] for row in range(config.num_labels)]

    @classmethod
    def require_supported(cls, config: Any) -> None:
        """Refuse a variant of the family that this class cannot run."""

    @classmethod
    def checked(cls, base: BaseModelSettings) -> BaseModelSettings:
        """Refuse the settings that this family cannot follow."""
        base.require_unset("task", "seconds")
        return base

    @classmethod
    @abstractmethod
    def shape(cls, base: BaseModelSettings) -> Shape:
        """Return the shape of the features."""

    @classmethod
    def longest_input(cls, base: BaseModelSettings) -> int | None:
        """Return the most stored steps that it can take, if it cannot take a longer example in parts."""
        return None

    @classmethod
    def trim(cls, base: BaseModelSettings, model: Any) -> nn.Linear | None:
        """Take off what is not used of `model`, and return its head if that is one linear map."""
        return replace_last_linear(model, nn.Identity())

    @property
    def encoder(self) -> Any:
        """Return the part of the network that holds the encoder's layers."""
        return self.model.base_model

    @abstractmethod
    def forward(self, sequences: Sequences) -> Sequences: ...

    @classmethod
    def published_weights(cls, base: BaseModelSettings) -> tuple[dict[str, Tensor], nn.Linear | None]:
        """Read the weights from the base model's own files: by their published names, and its linear head."""
        folder = base.folder()
        with loading(base.name), torch.random.fork_rng(devices=[]):
            require_own_shards(folder)
            torch.default_generator.manual_seed(0)  # for a pooler that the files lack
            model, report = cls._read(base, folder)
            head = cls.trim(base, model)
            tensors, names = _own_tensors(model), _published_names(model)
        lacking = sorted(report["missing_keys"])
        if not (base.keeps_head and head):  # whatever lies above the encoder may then be fresh
            inner = "" if model.base_model is model else model.base_model_prefix
            lacking = [name for name in lacking if name in tensors and name.startswith(inner) and "pooler" not in name]
        if lacking:
            message = f"{quoted(base.name, 200)} lacks {counted(len(lacking), 'weight')}, such as `{lacking[0]}`"
            raise refusal(Code.UNAVAILABLE_BASE_MODEL, message, help="download or save the whole model again")
        return {names[name]: tensor.detach() for name, tensor in tensors.items()}, head

    @classmethod
    def _read(cls, base: BaseModelSettings, folder: Path) -> tuple[Any, Any]:
        options = LOADING_OPTIONS | {"use_safetensors": True, "output_loading_info": True}
        model, report = cls.model_class(base).from_pretrained(folder, config=cls.config_of(base), **options)
        return model, report

    @classmethod
    def can_publish(cls, base: BaseModelSettings, head: HeadKind) -> bool:
        """Tell whether transformers has a class for this network, as it is used, with a `head` of that kind."""
        return head in cls.heads.values() and (head != "class" or base.gives == "summary")

    def save_pretrained(
        self, folder: Path, head: nn.Linear | None, labels: Sequence[str], generation: Mapping[str, Any]
    ) -> None:
        """Write the network as transformers does, with a linear `head` for these `labels`, or with its own."""
        base, config = self.base, self.config_of(self.base)
        if head:
            self.set_labels(config, labels, folder)
        if base.task and self.published_tasks(base):
            config.task_specific_params = {"trained": {"prefix": f"{base.task} "}}
        with torch.device("meta"):
            model = self.model_class(base)(config)
        weights = self._merged_weights()
        if head:
            replace_last_linear(model, head)
            weights |= {name: each for name, each in model.named_parameters() if not each.is_meta}
        model = type(model).from_pretrained(None, config=config, state_dict=weights, **LOADING_OPTIONS)
        if generation:
            marks = {
                key: getattr(config, key, None) for key in ("decoder_start_token_id", "eos_token_id", "pad_token_id")
            }
            model.generation_config = type(model.generation_config)(**marks | base.facts.generation | dict(generation))
        model.save_pretrained(folder)
        if features := self.preprocessor():
            (folder / "preprocessor_config.json").write_text(json.dumps(features, indent=2), encoding="utf-8")

    def set_labels(self, config: Any, labels: Sequence[str], folder: Path) -> None:
        """Name the rows of a linear head, in the `config` or in files of their own."""
        config.id2label, config.label2id = dict(enumerate(labels)), {name: row for row, name in enumerate(labels)}
        config.problem_type = None

    def preprocessor(self) -> dict[str, Any]:
        """Return the settings of the feature extractor that goes with the network as it is used."""
        return self.base.facts.preprocessor

    def _merged_weights(self) -> dict[str, Tensor]:
        """Return the weights with what any adapters add to them."""
        weights = {name: each.detach() for name, each in _own_tensors(self.model).items() if ".lora_" not in name}
        for path, module in self.model.named_modules():
            if hasattr(module, "lora_A"):
                weights[f"{path}.base_layer.weight"] = (
                    module.weight.detach() + module.get_delta_weight("default").detach()
                )
        return {name.replace(".base_layer.", "."): each for name, each in weights.items()}

    def published_name(self, name: str) -> str:
        """Return the name in a model file of the tensor `name` of this module, whatever transformers now calls it."""
        own = name.removeprefix("model.").replace(".base_layer.", ".")  # an adapter wraps each linear map
        return f"model.{self._published_names[own]}" if own in self._published_names else name

    def train(self, mode: bool = True) -> Self:
        """Switch to training, but for the frozen layers, which then need no dropout."""
        super().train(mode)
        for module in self._resting:
            module.eval()
        return self

    def _choose_what_learns(self) -> None:
        base, model = self.base, self.model
        layers = next(each for each in self.encoder.modules() if type(each) is nn.ModuleList)
        self._resting: list[nn.Module] = []
        model.requires_grad_(base.learns and base.learn != "lora")
        if base.learn == "lora":
            self._add_adapters()
        elif base.is_frozen:
            self._resting = [self.encoder if base.learns else model]
            self.encoder.requires_grad_(False)
        elif isinstance(base.learn, int) and base.learn < len(layers):
            self._resting, first = list(layers[: -base.learn]), next(layers[-base.learn].parameters())
            for parameter in takewhile(lambda each: each is not first, model.parameters()):
                parameter.requires_grad_(False)
        # Few rows of an embedding occur in a small data set, and it is often a third of all that the optimizer keeps.
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.requires_grad_(False)

    def _add_adapters(self) -> None:
        require_extra("pretrained", "`learn: lora`", "peft")
        from peft import LoraConfig, inject_adapter_in_model

        outside, rank = {each for each in self.model.modules() if isinstance(each, nn.Linear)}, self.base.lora_rank
        for stack in [each for each in self.model.modules() if type(each) is nn.ModuleList]:
            linears = {name: each for name, each in stack.named_modules() if each in outside}
            outside -= set(linears.values())
            if targets := list(filter(self.takes_adapter, linears)):
                settings = LoraConfig(r=rank, lora_alpha=2 * rank, lora_dropout=_LORA_DROPOUT, target_modules=targets)
                inject_adapter_in_model(settings, stack)
        for linear in outside if self.base.gives == "summary" else ():  # the layer before a classifier may be fresh
            linear.requires_grad_(True)

    def takes_adapter(self, name: str) -> bool:
        """Tell whether the network calls this linear map, as an adapter needs, and does not just read its weight."""
        return True


class _TunedDropout(nn.Dropout):
    """On a CPU, torch draws its masks so slowly that they take a fifth of a step in bfloat16."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return dropout(input.float(), self.p, training=True).to(input.dtype)


def replace_last_linear(model: Any, replacement: nn.Module) -> nn.Linear:
    """Put `replacement` in place of a classifier's last linear map, and return that map."""
    encoder = set(model.base_model.modules())
    linears = ((name, each) for name, each in model.named_modules() if isinstance(each, nn.Linear))
    *_, (name, linear) = (pair for pair in linears if pair[1] not in encoder)
    model.set_submodule(name, replacement)
    return linear


def _own_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Return each weight once, however many modules share it."""
    saved = model.state_dict().keys()
    return {name: each for name, each in chain(model.named_parameters(), model.named_buffers()) if name in saved}


def _published_names(model: Any) -> dict[str, str]:
    """Return the name under which `save_pretrained` writes each weight. It stays when the library renames modules."""
    from transformers.core_model_loading import revert_weight_conversion

    tensors, loaded_by = _own_tensors(model), getattr(model, "_weight_conversions", None)
    model._weight_conversions = None  # or else the names would follow the spelling of the file that it was read from
    published = {id(each): name for name, each in revert_weight_conversion(model, dict(tensors)).items()}
    model._weight_conversions = loaded_by
    return {name: published.get(id(each), name) for name, each in tensors.items()}
