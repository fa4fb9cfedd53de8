// The part of the URL after `#`. It holds everything that a user chose, so every view has a link and Back works.

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** A path with a query, less the entries that have no value. @param {string} path @param {Query} query */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

export class Address {
  constructor() {
    const [path, query] = location.hash.slice(1).split(/\?(.*)/);
    this.hash = location.hash;
    this.path = path || "/";
    /** @type {Record<string, string | undefined>} */
    this.query = Object.fromEntries(new URLSearchParams(query));
  }

  /** A link to this page with some choices changed. It keeps those that are not drawn yet. @param {Query} changes */
  with(changes) {
    const now = new Address();
    return withQuery(`#${this.path}`, { ...(now.path === this.path ? now : this).query, ...changes });
  }

  /** Changes choices without a step in the browser's history. @param {Query} changes */
  replace(changes) {
    location.replace(this.with(changes));
  }

  /** A choice that is a count or a place; 0 if it is anything else. @param {string} name */
  count(name) {
    return /^\d{1,9}$/.test(this.query[name] ?? "") ? Number(this.query[name]) : 0;
  }
}
