// Asks for a key, and for a user's name if it turns out to be a gateway's.

import { Api } from "./api.js";
import { fill, h, setTitle } from "./dom.js";
import { choice, field, form } from "./forms.js";
import { saveLogin } from "./session.js";

export function showSignIn(main, notice) {
  const key = h("input", { name: "key", type: "password", required: true, autocomplete: "current-password" });
  const user = h("input", { name: "user", autocomplete: "username", autocapitalize: "none" });
  const userField = field("User", user, "This is a gateway's key, so name the user whose jobs you want.");
  userField.hidden = true;

  async function send(values) {
    const login = { key: key.value.trim(), user: user.value.trim() };
    try {
      await new Api(login).get("me");
    } catch (error) {
      if (error.status === 401) throw new Error("Guestyard does not know this key.");
      if (error.status === 403) throw new Error("This key lacks the scope jobs:run, which the console needs.");
      if (error.status !== 400) throw error;
      userField.hidden = false;
      user.required = true;
      return user.focus();
    }
    saveLogin(login, values.has("keep"));
  }

  const [command, file] = [h("code", "guestyard up"), h("code", "data/key")];
  const hint = ["One of the keys in the settings. With none set, ", command, " writes one to ", file, "."];
  const fields = form(
    send,
    field("Key", key, hint),
    userField,
    choice("Stay signed in on this device", { type: "checkbox", name: "keep" }),
    h("button.primary", "Sign in"),
  );
  setTitle("Sign in");
  fill(main, h("section.card.sign-in", h("h1", "Sign in"), notice && h("p.problem", notice), fields));
  key.focus();
}
