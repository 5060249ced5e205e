// The published "everything" server, on loopback only: node everything.mjs PORT
import net from "node:net";

const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ready) {
  return listen.call(this, port, "127.0.0.1", ready);
};
process.env.PORT = process.argv[2];
await import("@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js");
