// Calls the server that sent this page.

async function answer(response) {
  const value = await response.json();
  if (!response.ok) throw new Error(value.message);
  return value;
}

const given = (query) => Object.entries(query).filter(([, value]) => value !== undefined);

export const get = async (name, query = {}) => answer(await fetch(`api/${name}?${new URLSearchParams(given(query))}`));

export const post = async (name, body) =>
  answer(await fetch(`api/${name}`, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) }));

/** Gives a function that loads again only when its key has changed, one load at a time, and shows the latest. */
export function loader(load, show) {
  let loaded;
  let latest;
  let isBusy = false;
  return async function refresh(key, ...given) {
    latest = [JSON.stringify(key), given];
    if (isBusy) return;
    isBusy = true;
    while (loaded !== latest[0]) {
      const [asked, values] = latest;
      loaded = asked;
      const value = await load(...values).catch((error) => error);
      // The server is away, and the next refresh asks again.
      if (value instanceof TypeError) {
        loaded = undefined;
        break;
      }
      show(value, ...values);
    }
    isBusy = false;
  };
}
