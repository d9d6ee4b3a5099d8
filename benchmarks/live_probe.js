// Records when the live page captures audio, and when it has drawn each event. Times are in seconds.

globalThis.liveProbe = { startTime: Number.POSITIVE_INFINITY, sampleCount: 0, events: [] };

const SAMPLE_RATE = 16000;

globalThis.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    this.addEventListener("message", ({ data }) => {
      requestAnimationFrame(() => liveProbe.events.push({ ...JSON.parse(data), time: performance.now() / 1000 }));
    });
  }

  send(data) {
    if (typeof data !== "string") {
      // No sample is sent before it is captured, so the minimum is the time of the first sample.
      liveProbe.sampleCount += data.length;
      const startTime = performance.now() / 1000 - liveProbe.sampleCount / SAMPLE_RATE;
      liveProbe.startTime = Math.min(liveProbe.startTime, startTime);
    }
    super.send(data);
  }
};
