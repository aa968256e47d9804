// Notes and their photos.

import { address, post } from "./api.js";
import { when } from "./clock.js";
import { button, h, hint } from "./dom.js";
import { ask, checkbox, field } from "./forms.js";
import { mayChange } from "./twin.js";

export const photoField = () =>
  field("Photo", "photo", { type: "file", accept: "image/jpeg,image/png,image/webp" });

/** Return the `photos` of a note, given what its form holds in the photo field. */
export async function photosOf(file) {
  if (!file?.size) return [];
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    Object.assign(reader, { onload: resolve, onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
  return [reader.result.split(",")[1]];
}

export const addNote = (sensors) =>
  mayChange("operate") && button("Add a note", () => write(sensors));

function write(sensors) {
  const fields = [
    h("label", "What was seen or done", h("textarea", { name: "text", rows: 4, required: true })),
    photoField(),
    checkbox("This work changes how the dam behaves", "intervention"),
  ];
  ask("Add a note", fields, "Save note", async ({ photo, ...values }) =>
    post("notes.add", { ...values, sensors, photos: await photosOf(photo) }),
  );
}

/** Return the notes, the newest first. */
export const noteList = (notes) =>
  notes.length ? notes.toReversed().map(note) : hint("No notes.");

function note({ time, actor, text, photos, intervention, sensors }) {
  const about = [
    when(time),
    actor,
    ...sensors.slice(0, 3),
    ...(intervention ? ["intervention"] : []),
  ];
  return h("article.note", h("small", about.join(" · ")), h("p", text), photos.map(photo));
}

function photo(digest) {
  const src = address("notes.photo", { digest });
  return h("a", { href: src, target: "_blank" }, h("img", { src, alt: "Photo", loading: "lazy" }));
}
