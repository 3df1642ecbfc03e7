// Streamlit adds a history entry for every change to the URL, so Back would need several presses to undo one click.
// Here a click or a key earns at most one entry, and only if it changes the page or what the page is about.
(subject) => {
  if (window.poicoreHistory) return;
  window.poicoreHistory = true;
  let earned = false;
  for (const kind of ["pointerdown", "click", "keydown"]) addEventListener(kind, () => (earned = true), true);
  addEventListener("popstate", () => (earned = false));
  const about = (url) => JSON.stringify(subject.map((name) => url.searchParams.getAll(name)));
  const push = history.pushState.bind(history);
  history.pushState = (state, title, address) => {
    const [from, to] = [new URL(location.href), new URL(address, location.href)];
    const moved = from.pathname !== to.pathname || (from.search && to.search && about(from) !== about(to));
    if (!(earned && moved)) return history.replaceState(state, title, address);
    earned = false;
    push(state, title, address);
  };
}
