// Gives a program about 300 MB of harmless data, of the types that leaks are made of.
globalThis.catalog = new Map();
for (let n = 0; n < 800_000; n++) {
  const image = Buffer.alloc(150, n).toString("latin1");
  catalog.set(`sku-${n}`, { name: `product ${n}`, tags: [`a${n}`, `b${n}`], image });
}
