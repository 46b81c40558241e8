// Opens and closes the dialogs. An open one has an entry in the browser's history, so that Back closes it rather than
// leaving the page.

const dialogs = document.querySelectorAll("dialog");

export function openDialog(dialog) {
  history.pushState({ dialog: dialog.id }, "");
  dialog.showModal();
}

for (const dialog of dialogs) {
  const hasEntry = () => history.state?.dialog === dialog.id;
  // A click on the backdrop has the dialog itself as its target.
  dialog.addEventListener("click", (event) => {
    if (event.target === dialog) dialog.close();
  });
  // If it was closed in any way but Back, its entry is still there, and the next Back would seem to do nothing.
  dialog.addEventListener("close", () => {
    if (hasEntry() && !dialog.open) history.back();
  });
  addEventListener("popstate", () => {
    if (!hasEntry()) dialog.close();
  });
}

// A reload closes the dialog, but keeps its entry.
history.replaceState(null, "");
