// Transcribe live speech with a streaming export of a CTC model, and print the text whenever it grows.
//
//     arecord -t raw -f S16_LE -r 16000 | transcribe MODEL.onnx
//
// Standard input is 16-bit samples of one channel, at the model's rate.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace {

// Greedy CTC: the best class of each frame, without repeats and blanks.
class Transcript {
 public:
  explicit Transcript(const nlohmann::json& about)
      : tokens_(about.at("tokens").get<std::vector<std::string>>()),
        blank_(about.at("blank").get<std::ptrdiff_t>()),
        tokens_are_words_(about.at("split") == "space"),
        word_mark_(about.contains("word_mark") && about["word_mark"].is_string() ? about["word_mark"] : "\u2581") {}

  void add(const float* scores, int64_t classes) {
    const auto best = std::max_element(scores, scores + classes) - scores;
    if (best != previous_ && best != blank_) spelled_ += tokens_.at(best) + (tokens_are_words_ ? " " : "");
    previous_ = best;
  }

  std::string text() const {
    std::string spaced = spelled_, word, result;
    for (size_t at; (at = spaced.find(word_mark_)) != std::string::npos;) spaced.replace(at, word_mark_.size(), " ");
    for (std::istringstream words(spaced); words >> word;) result += (result.empty() ? "" : " ") + word;
    return result;
  }

 private:
  std::vector<std::string> tokens_;
  std::ptrdiff_t blank_, previous_ = -1;
  bool tokens_are_words_;
  std::string word_mark_, spelled_;
};

std::vector<const char*> pointers(const std::vector<std::string>& names) {
  std::vector<const char*> result;
  for (const auto& name : names) result.push_back(name.c_str());
  return result;
}

void transcribe(const char* path) {
  Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(environment, path, options);
  Ort::AllocatorWithDefaultOptions allocator;
  const auto metadata = [&](const char* key) {
    return nlohmann::json::parse(session.GetModelMetadata().LookupCustomMetadataMapAllocated(key, allocator).get());
  };
  Transcript transcript(metadata("output"));
  const int64_t size = metadata("inputs").front().at("sample_rate").get<int64_t>() / 10;
  const auto input_names = session.GetInputNames(), output_names = session.GetOutputNames();

  // The inputs are the samples, their count, `is_last`, and then the state. All start as zeros, in a batch of one.
  std::vector<Ort::Value> inputs;
  for (size_t index = 0; index < input_names.size(); ++index) {
    const auto type = session.GetInputTypeInfo(index);
    auto shape = type.GetTensorTypeAndShapeInfo().GetShape();
    shape[0] = 1;
    if (index == 0) shape[1] = size;
    const auto element = type.GetTensorTypeAndShapeInfo().GetElementType();
    inputs.push_back(Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), element));
    std::memset(inputs.back().GetTensorMutableRawData(), 0, inputs.back().GetTensorSizeInBytes());
  }

  std::vector<int16_t> samples(size);
  std::string shown;
  for (bool is_last = false; !is_last;) {
    const int64_t count = std::fread(samples.data(), sizeof(int16_t), size, stdin);
    is_last = count < size;
    std::transform(samples.begin(), samples.end(), inputs[0].GetTensorMutableData<float>(),
                   [](int16_t sample) { return sample / 32768.0f; });
    *inputs[1].GetTensorMutableData<int64_t>() = count;
    *inputs[2].GetTensorMutableData<bool>() = is_last;

    // The outputs are the scores (1, frames, classes), the number of real frames, and then the next state.
    auto outputs = session.Run({}, pointers(input_names).data(), inputs.data(), inputs.size(),
                               pointers(output_names).data(), output_names.size());
    const int64_t classes = outputs[0].GetTensorTypeAndShapeInfo().GetShape()[2];
    for (int64_t frame = 0; frame < *outputs[1].GetTensorData<int64_t>(); ++frame) {
      transcript.add(outputs[0].GetTensorData<float>() + frame * classes, classes);
    }
    std::move(outputs.begin() + 2, outputs.end(), inputs.begin() + 3);
    if (auto text = transcript.text(); text != shown) std::cout << (shown = text) << std::endl;
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: transcribe MODEL.onnx < samples\n";
    return 2;
  }
  try {
    transcribe(arguments[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
