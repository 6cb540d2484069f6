// The key in use. It lasts as long as the tab, unless the person asks this browser to keep it.

const NAME = "guestyard.login";

// A browser that blocks site data throws on the mere mention of its storage.
function inStorage(work) {
  try {
    return work();
  } catch {
    return null;
  }
}

let unsaved = null;

export function savedLogin() {
  return inStorage(() => JSON.parse(sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME))) ?? unsaved;
}

export function saveLogin(login, keep) {
  const saved = inStorage(() => ((keep ? localStorage : sessionStorage)[NAME] = JSON.stringify(login)));
  unsaved = saved ? null : login;
}

export function forgetLogin() {
  unsaved = null;
  inStorage(() => {
    for (const storage of [sessionStorage, localStorage]) storage.removeItem(NAME);
  });
}
