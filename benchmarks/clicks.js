// Notes when the picture and the maps that follow a click were last painted, and how long the maps took to draw.
(() => {
  const seen = (window.seen = {});
  addEventListener("click", (event) => Object.assign(seen, { click: event.timeStamp, painted: 0, drawing: 0 }), true);
  const afterPainting = () => requestAnimationFrame(() => setTimeout(() => (seen.painted = performance.now())));
  document.addEventListener("load", (event) => event.target.matches?.("img.printed") && afterPainting(), true);

  const { drawArraysInstanced } = WebGL2RenderingContext.prototype;
  WebGL2RenderingContext.prototype.drawArraysInstanced = function (...given) {
    // Reading a pixel waits until the frame has been drawn, and not merely asked for.
    this.frame ??= Promise.resolve().then(() => {
      const asked = performance.now();
      this.readPixels(0, 0, 1, 1, this.RGBA, this.UNSIGNED_BYTE, new Uint8Array(4));
      [seen.painted, this.frame] = [performance.now(), null];
      seen.drawing += seen.painted - asked;
    });
    return drawArraysInstanced.apply(this, given);
  };
})();
