// Runs on the audio thread. Audio crosses to and from the page as 16-bit samples at the context's rate.

const BLOCK = Math.round(sampleRate / 50); // 20 ms
const LEVEL_EVERY = 0.05; // seconds

/** Reports the peak of what passes, from 0 to 1, often enough for a meter. */
class Level {
  peak = 0;
  reportedAt = 0;

  take(samples, port) {
    for (const sample of samples) this.peak = Math.max(this.peak, Math.abs(sample));
    if (currentTime - this.reportedAt < LEVEL_EVERY) return;
    port.postMessage({ level: this.peak });
    this.peak = 0;
    this.reportedAt = currentTime;
  }
}

/** Cuts the microphone into blocks. With no microphone it makes silence, as a quiet phone line would. */
class Capture extends AudioWorkletProcessor {
  block = new Int16Array(BLOCK);
  filled = 0;
  level = new Level();

  process([input], [output]) {
    const samples = input[0] ?? output[0];
    for (const sample of samples) {
      this.block[this.filled++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.filled === BLOCK) {
        this.port.postMessage({ audio: this.block.buffer });
        this.filled = 0;
      }
    }
    this.level.take(samples, this.port);
    return true;
  }
}

/** Plays queued audio, and returns each mark once the audio before it has left the loudspeaker. */
class Playback extends AudioWorkletProcessor {
  queue = []; // { audio } and { mark, latency }, in order
  position = 0; // in the audio at the head of the queue
  passed = []; // marks that are still on their way through the output device
  level = new Level();

  constructor() {
    super();
    this.port.onmessage = ({ data }) => {
      if (data.clear) [this.queue, this.position, this.passed] = [[], 0, []];
      else this.queue.push(data);
    };
  }

  process(_inputs, [[output]]) {
    let filled = 0;
    while (this.queue.length && filled < output.length) {
      const { audio, mark, latency } = this.queue[0];
      if (audio) {
        while (filled < output.length && this.position < audio.length) output[filled++] = audio[this.position++] / 32768;
        if (this.position < audio.length) break;
      } else {
        this.passed.push({ mark, due: currentTime + filled / sampleRate + latency });
      }
      this.queue.shift();
      this.position = 0;
    }
    while (this.passed[0]?.due <= currentTime) this.port.postMessage({ mark: this.passed.shift().mark });
    this.level.take(output, this.port);
    return true;
  }
}

registerProcessor("capture", Capture);
registerProcessor("playback", Playback);
