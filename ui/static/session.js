// Keeps a session's key where only this origin reads it, so that a bookmark or somebody else's link
// opens in the reader's own session. key.go says why a cookie is not enough.

const base = new URL(document.baseURI).pathname;

/** The path of /ui/, without a key. */
export const plainRoot = base.replace(/~[A-Z2-7]+\/$/, "");

// A page on another port of this host can set the cookie of its own session, and link here with that
// session's key. So a new key is taken only on the page that follows one of this origin's sign-in forms.
const signingIn = `signing in ${plainRoot}`;

document.addEventListener("submit", ({ target }) => {
  if (target instanceof HTMLFormElement && target.hasAttribute("data-signs-in")) sessionStorage.setItem(signingIn, "yes");
});

/** @param {string} root of the address at which to load this page instead */
function reopenUnder(root) {
  location.replace(root + location.pathname.slice(base.length) + location.search + location.hash);
}

/** @returns {boolean} whether the page is being left for the same one under the stored key, or under none */
export function resumeSession() {
  const name = `session ${plainRoot}`;
  const stored = localStorage.getItem(name);
  const { session } = document.documentElement.dataset;
  const hasSignedIn = sessionStorage.getItem(signingIn) !== null;
  sessionStorage.removeItem(signingIn);
  if (session === "open" && hasSignedIn) {
    localStorage.setItem(name, base);
  } else if (session === "open" && stored !== base) {
    reopenUnder(plainRoot);
    return true;
  } else if (session === "sought" && stored === base) {
    localStorage.removeItem(name); // the session has ended
  } else if (session === "sought" && stored !== null) {
    reopenUnder(stored);
    return true;
  }
  return false;
}
