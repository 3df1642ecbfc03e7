// Tells the server the window's size, and whether the basemap is out of reach. Each report redraws the page.
export default function ({ data, setTriggerValue }) {
  const SLACK_PIXELS = 24, QUIET_MS = 400, PATIENCE_MS = 4000;
  let timer, offline = data.offline;
  const report = () => {
    const { innerWidth: width, innerHeight: height } = window;
    const resized = Math.max(Math.abs(width - data.width), Math.abs(height - data.height)) > SLACK_PIXELS;
    if (resized || offline !== data.offline) setTriggerValue("seen", { width, height, offline });
  };
  const reportSoon = () => {
    clearTimeout(timer);
    timer = setTimeout(report, QUIET_MS);
  };
  window.addEventListener("resize", reportSoon);
  if (data.basemap && !offline) {
    window.poicoreBasemaps ??= {};
    window.poicoreBasemaps[data.basemap] ??= fetch(data.basemap, { signal: AbortSignal.timeout(PATIENCE_MS) })
      .then((answer) => answer.ok, () => false);
    window.poicoreBasemaps[data.basemap].then((reached) => {
      offline = !reached;
      report();
    });
  }
  report();
  return () => {
    clearTimeout(timer);
    window.removeEventListener("resize", reportSoon);
  };
}
