// Evaluated in a blank page of the app's origin. Writes browser-storage.json back to the browser's stores.
async ({ indexedDB: stored, localStorage: localItems, sessionStorage: sessionItems }) => {
  for (const [key, value] of Object.entries(localItems)) localStorage.setItem(key, value);
  for (const [key, value] of Object.entries(sessionItems)) sessionStorage.setItem(key, value);
  const request = indexedDB.open(stored.name, stored.version);
  request.addEventListener("upgradeneeded", () => {
    for (const [name, { keyPath, records }] of Object.entries(stored.stores)) {
      const store = request.result.createObjectStore(name, { keyPath });
      for (const record of records) store.put(record);
    }
  });
  await new Promise((resolve, reject) => {
    request.addEventListener("success", resolve);
    request.addEventListener("error", () => reject(request.error));
  });
  request.result.close();
};
