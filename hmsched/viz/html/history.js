// Back and Forward lead through the places that the page's links have led to.
const places = new Map(); // by the key of the browser's history entry
let currentKey = history.state?.key ?? 0;

function currentPlace() {
  const { first, last, chosen, marked } = view;
  return { first, last, chosen, marked: markable.indexOf(marked), search: byId("search").value, scroll: scrollY };
}

function goTo(place) {
  byId("step").blur();
  byId("search").value = place.search;
  search();
  choose(place.chosen, markable[place.marked]);
  showSteps(place.first, place.last - place.first + 1);
  scrollTo(0, place.scroll);
}

// An entry also holds its place itself, for a reader who comes back from another page.
const keepPlace = () => history.replaceState({ key: currentKey, place: currentPlace() }, "");

function follow(link) {
  places.set(currentKey, currentPlace());
  keepPlace();
  link();
  currentKey += 1;
  places.delete(currentKey);
  history.pushState({ key: currentKey, place: currentPlace() }, "");
}

function startHistory() {
  history.scrollRestoration = "manual";
  addEventListener("pagehide", keepPlace);
  addEventListener("popstate", ({ state }) => {
    if (!state) return;
    places.set(currentKey, currentPlace());
    currentKey = state.key;
    goTo(places.get(currentKey) ?? state.place);
  });
  if (history.state) goTo(history.state.place);
}
