// A Node service, which answers /nap?MILLISECONDS after that long, in two chunks.
const http = require("http");

const server = http.createServer((request, response) => {
  response.write("ok");
  setTimeout(() => response.end("\n"), Number(request.url.split("?")[1]));
});
server.listen(Number(process.env.PORT), "127.0.0.1", () => console.log("ready"));
