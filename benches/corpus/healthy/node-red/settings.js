// Node-RED runs its flows on the loopback, without the editor and without installing anything.
module.exports = {
  uiHost: "127.0.0.1",
  uiPort: Number(process.env.PORT),
  flowFile: "flows.json",
  httpAdminRoot: false,
  credentialSecret: false,
  externalModules: { autoInstall: false, palette: { allowInstall: false } },
};
