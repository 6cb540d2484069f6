// The browser's two stores, as JSON. Where site data is blocked or full, a value lasts until the page is reloaded.

class Store {
  #name;
  #unsaved = new Map();

  constructor(name) {
    this.#name = name;
  }

  get(key) {
    try {
      return this.#unsaved.get(key) ?? JSON.parse(window[this.#name].getItem(`guestyard.${key}`));
    } catch {
      return null;
    }
  }

  /** Null removes it. */
  set(key, value) {
    this.#unsaved.delete(key);
    try {
      window[this.#name].removeItem(`guestyard.${key}`);
      if (value) window[this.#name].setItem(`guestyard.${key}`, JSON.stringify(value));
    } catch {
      this.#unsaved.set(key, value);
    }
  }
}

export const inTab = new Store("sessionStorage");
export const onDevice = new Store("localStorage");
