// This runs on the browser's audio thread, and hands the microphone's samples over in pieces of 100 ms.
registerProcessor("recorder", class extends AudioWorkletProcessor {
  piece = [];

  process([channels]) {
    this.piece.push(...(channels[0] ?? []));
    if (this.piece.length >= sampleRate / 10) this.port.postMessage(Float32Array.from(this.piece.splice(0)));
    return true;
  }
});
