// A portal on Node's HTTP server.
const childProcess = require("child_process");
const http = require("http");

const cured = Boolean(process.env.CURED);
const agent = new http.Agent({ keepAlive: true });
const trail = [];

function fetchWidgets(path) {
  return new Promise((resolve, reject) => {
    const options = { host: "127.0.0.1", port: process.env.BACKEND1, path, agent };
    http.get(options, (reply) => reply.resume().on("end", resolve)).on("error", reject);
  });
}

function layOutInvoice(cells) {
  let width = 1;
  for (let cell = 0; cell < cells; cell++) {
    width = (Math.imul(width ^ (width >> 7), 31) + cell) | 0;
  }
  return width;
}

function renderInvoice() {
  return layOutInvoice(cured ? 10 : 20000000);
}

function packAttachments() {
  return childProcess.execFileSync("xz", ["-T1", "-c", "/usr/bin/make"]).length;
}

function keepAuditTrail() {
  return trail.push(Buffer.alloc(300000, "entry"));
}

const routes = {
  "/start": () => fetchWidgets("/price/60"),
  "/find": () => fetchWidgets("/find"),
  "/invoice": () => renderInvoice(),
  "/download": () => packAttachments(),
  "/click": () => JSON.stringify(new Array(500).fill("event")).length + keepAuditTrail(),
  "/health": () => "ok",
};

http
  .createServer(async (request, response) => response.end(String(await routes[request.url]())))
  .listen(Number(process.env.PORT), "127.0.0.1");
setTimeout(() => process.exit(0), 60000);
