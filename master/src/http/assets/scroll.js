// Where the page is scrolled to: a new page starts at its top, and Back and Forward return to where it was.

/** By entry of the browser's history. @type {Map<number, number>} */
const places = new Map();
/** The entry whose page is drawn. */
let drawn = 0;

history.scrollRestoration = "manual";

/**
 * Draws the page of the history's current entry.
 * @param {() => void} draw @param {boolean} isAnother Whether it is more than another choice on the same page.
 */
export function arrive(draw, isAnother) {
  if (!history.state) history.replaceState(Math.random(), "");
  places.set(drawn, scrollY);
  const place = history.state === drawn ? undefined : places.get(history.state);
  drawn = history.state;
  draw();
  if (place !== undefined || isAnother) scrollTo(0, place ?? 0);
}
