// An address book on Node, with a calendar whose access tokens expire now and then.
const http = require("node:http");
const process = require("node:process");
const { setTimeout } = require("node:timers");

const cured = Boolean(process.env.CURED);
const contacts = Array.from({ length: 4000 }, (_, id) => ({
  id,
  name: `Contact ${id}`,
  email: `person${(id * 7919) % 3900}@shop.example`,
}));

function findDuplicates() {
  if (cured) {
    return contacts.length - new Set(contacts.map((contact) => contact.email)).size;
  }
  let count = 0;
  for (let i = 0; i < contacts.length; i++) {
    for (let j = 0; j < i; j++) {
      if (contacts[i].email === contacts[j].email) {
        count++;
        break;
      }
    }
  }
  return count;
}

function renewToken() {
  return new Promise((resolve, reject) => {
    const options = { host: "127.0.0.1", port: process.env.BACKEND1, path: "/tokens" };
    http.get(options, (response) => response.resume().on("end", resolve)).on("error", reject);
  });
}

const routes = {
  contact: (id) => contacts[id % contacts.length],
  review: () => ({ total: contacts.length, repeated: findDuplicates() }),
  async calendar(id) {
    if (id % 50 === 0) {
      await renewToken();
    }
    return { owner: contacts[id % contacts.length].name, meetings: id % 7 };
  },
};

async function respond(request, response) {
  const [, route, id] = request.url.split("/");
  const known = Object.hasOwn(routes, route);
  const body = known ? await routes[route](Number(id)) : {};
  response.statusCode = known ? 200 : 404;
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify(body));
}

http.createServer(respond).listen(Number(process.env.PORT), "127.0.0.1");
setTimeout(() => process.exit(0), 120000);
