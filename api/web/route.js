// The address is the view: #/sensor?id=PL1&at=2026-03-02T10:00:00Z.

/** Return the page's name and its parameters. */
export function route() {
  const [path, query] = location.hash.slice(2).split("?");
  return { page: path || "overview", ...Object.fromEntries(new URLSearchParams(query)) };
}

/** Return the two times that every question carries. Both are missing in the present. */
export function moment() {
  const { at, known } = route();
  return { at, known };
}

/** Return whether `known` is a position in the log, and not a time. */
export const isPosition = (known) => /^\d+$/.test(known);

export const isPast = () => Boolean(moment().at || moment().known);

/** Return a query string. Missing values are left out, and a list repeats its key. */
export function queryOf(parameters) {
  const pairs = Object.entries(parameters).flatMap(([key, value]) =>
    [value ?? []].flat().map((each) => [key, each]),
  );
  const query = String(new URLSearchParams(pairs.filter(([, value]) => value !== "")));
  return query && `?${query}`;
}

/** Return the address of a page, at the moment that is being looked at. */
export const link = (page, parameters) => `#/${page}${queryOf({ ...moment(), ...parameters })}`;

/** Note a change of view in the address, without building the page again. */
export function amend(parameters) {
  const { page, ...current } = route();
  history.replaceState(null, "", link(page, { ...current, ...parameters }));
}
