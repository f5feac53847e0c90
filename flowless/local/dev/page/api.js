// Calls the server that sent this page.

async function answer(response) {
  const value = await response.json();
  if (!response.ok) throw new Error(value.message);
  return value;
}

export const get = async (name, query = {}) => answer(await fetch(`api/${name}?${new URLSearchParams(query)}`));

export const post = async (name, body) =>
  answer(await fetch(`api/${name}`, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) }));
