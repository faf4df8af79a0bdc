// Paths are relative, so the page also works behind a proxy's prefix.

const TOKEN = "unlearnd-token";

export class NeedsToken extends Error {}

export const hasToken = () => TOKEN in sessionStorage;
export const useToken = (token) => sessionStorage.setItem(TOKEN, token);

export async function call(path, body) {
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    cache: "no-store",
    signal: AbortSignal.timeout(15_000),
  }).catch(() => {
    throw new Error("the service does not answer");
  });
  if (response.status === 401) throw new NeedsToken("the service needs its token");
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => ({})); // a proxy's own error is not JSON
  throw new Error(refusal.error ?? `the answer was HTTP ${response.status}`);
}
