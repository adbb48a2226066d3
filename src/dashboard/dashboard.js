// The back/forward cache can restore a form that was edited after the figures were rendered.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// The form's action has a fragment, so the browser would only scroll if the query is unchanged.
addEventListener("submit", (event) => {
  if (`?${new URLSearchParams(new FormData(event.target))}` !== location.search) return;
  event.preventDefault();
  location.reload();
});

// Select the whole snippet, so that it can be copied in one step.
for (const type of ["focusin", "click"]) {
  addEventListener(type, ({ target }) => target.matches("textarea") && target.select());
}
