// An ES module whose export holds data, for holders.js.
export const routes = Array.from({ length: 2000 }, (_, id) => ({ route: `/route/${id}`.repeat(20) }));
