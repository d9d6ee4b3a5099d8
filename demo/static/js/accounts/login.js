// The login request, which the login page and the first admin's form share.

/**
 * Start a session, and reload the page under it. Throws the server's reason for a refusal.
 * @param {string} username
 * @param {string} password
 */
export async function logIn(username, password) {
  const body = new URLSearchParams({ username, password });
  const result = await fetch("login", { method: "POST", body })
    .then((response) => response.json())
    .catch((cause) => {
      throw new Error("The server cannot be reached.", { cause });
    });
  if (!result.ok) throw new Error(result.error);
  location.reload();
}
