// What is typed in a field with data-draft="name" outlasts a change of page, or the end of a session.
// It is kept in the tab's storage until its form is sent or cancelled.

const keyOf = (field) => `draft ${document.body.dataset.user} ${location.pathname} ${field.dataset.draft}`;
const fieldsIn = (root) => root.querySelectorAll("[data-draft]");

export function restoreDrafts(root) {
  for (const field of fieldsIn(root)) {
    const draft = sessionStorage.getItem(keyOf(field));
    if (draft !== null && draft !== field.value) field.value = draft;
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.dataset.draft) sessionStorage.setItem(keyOf(target), target.value);
});

document.addEventListener("reset", ({ target }) => {
  for (const field of fieldsIn(target)) sessionStorage.removeItem(keyOf(field));
});

restoreDrafts(document);
