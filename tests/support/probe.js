// Runs before the page's scripts, and records each Enter key press and each playback that becomes audible.
// Times are in ms since the Unix epoch, the only clock that the main and audio threads share.

(() => {
  const probe = { enterTimes: [], playbacks: [] };
  window.probe = probe;

  addEventListener(
    "keydown",
    (event) => {
      if (event.key === "Enter") probe.enterTimes.push(Date.now() - (performance.now() - event.timeStamp));
    },
    { capture: true },
  );

  // Runs on the audio thread, and posts the time whenever it renders a non-zero sample.
  function registerImpulseDetector() {
    class ImpulseDetector extends AudioWorkletProcessor {
      process([[samples]]) {
        if (samples?.some(Boolean)) this.port.postMessage(Date.now());
        return true;
      }
    }
    registerProcessor("impulse-detector", ImpulseDetector);
  }

  async function createImpulseDetector(context) {
    const source = new Blob([`(${registerImpulseDetector})()`], { type: "text/javascript" });
    await context.audioWorklet.addModule(URL.createObjectURL(source));
    const detector = new AudioWorkletNode(context, "impulse-detector");
    detector.connect(context.destination);
    detector.port.start();
    return detector;
  }

  const detectors = new WeakMap();
  const startSource = AudioBufferSourceNode.prototype.start;

  // A source node has no start event, so an impulse is sent to the detector immediately after it starts.
  function playImpulse(detector) {
    const { context } = detector;
    const buffer = new AudioBuffer({ length: 1, sampleRate: context.sampleRate });
    buffer.getChannelData(0)[0] = 1;
    const impulse = new AudioBufferSourceNode(context, { buffer });
    const { promise: audibleTime, resolve } = Promise.withResolvers();
    detector.port.addEventListener("message", ({ data }) => resolve(data), { once: true });
    impulse.connect(detector);
    startSource.call(impulse);
    return audibleTime;
  }

  AudioBufferSourceNode.prototype.start = async function (when, offsetSeconds, durationSeconds) {
    startSource.call(this, when, offsetSeconds, durationSeconds);
    if (!detectors.has(this.context)) detectors.set(this.context, createImpulseDetector(this.context));
    const audibleTime = playImpulse(await detectors.get(this.context));
    await new Promise(requestAnimationFrame);
    const textarea = document.querySelector("#review [data-part=textarea]");
    const playback = {
      offsetSeconds,
      durationSeconds,
      segmentId: textarea?.dataset.segment,
      isEditable: textarea === document.activeElement && !textarea.readOnly,
      frameTime: Date.now(),
    };
    playback.audibleTime = await audibleTime;
    probe.playbacks.push(playback);
  };
})();
