// Building the page. Text only ever becomes a text node, so nothing that users type is markup.

/** Return an element. `tag` may carry classes, as in "td.number"; attributes may be left out. */
export function h(tag, ...content) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (isShown(value)) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...shown(content));
  return element;
}

const isShown = (item) => item !== null && item !== undefined && item !== false;
const shown = (content) => content.flat(Infinity).filter(isShown);

/** Make `parent` show `content`. What has not changed stays, and so keeps focus and selection. */
export function fill(parent, ...content) {
  const fresh = shown(content).map((item) => (item instanceof Node ? item : new Text(item)));
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (old instanceof Element) {
      old.onclick = node.onclick;
      fill(old, [...node.childNodes]);
    }
  });
  return parent;
}

/** Return a titled panel. `title` is its text, or a list of that and the controls beside it. */
export function card(title, ...content) {
  const [text, ...controls] = [title].flat();
  return h("section.card", h("header", h("h2", text), controls), content);
}

/** Return a table. `columns` maps each heading to a function of a row; "#" aligns it right. */
export function table(rows, columns, whenEmpty = "None.") {
  if (!rows.length) return hint(whenEmpty);
  const entries = Object.entries(columns).filter(([, cell]) => cell);
  const style = (heading) => (heading.startsWith("#") ? ".number" : "");
  const head = entries.map(([name]) => h(`th${style(name)}`, name.replace(/^#/, "")));
  const cells = (row) => entries.map(([name, cell]) => h(`td${style(name)}`, cell(row)));
  const body = rows.map((row) => h("tr", cells(row)));
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Return a list of labelled facts, without those that are missing. */
export function facts(entries) {
  const given = Object.entries(entries).filter(([, value]) => isShown(value) && value !== "");
  const pairs = given.map(([label, value]) => [h("dt", label), h("dd", value)]);
  return h("dl", pairs);
}

export const hint = (...text) => h("p.hint", text);
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);
export const warnings = (texts = []) => texts.map((text) => h("p.warning", text));
export const button = (label, onclick, style = "") =>
  h(`button${style}`, { type: "button", onclick }, label);
