// A shop's web tier, with a cache, a catalogue backend and a buffered access log.
'use strict';
const fs = require('node:fs/promises');
const http = require('node:http');
const net = require('node:net');
const process = require('node:process');
const { setInterval, setTimeout } = require('node:timers');

const { NumberFormat } = globalThis.Intl;
const agent = new http.Agent({ keepAlive: true });
const orders = Array.from({ length: 1500 }, (_, id) => ({ id, cents: (id * 7919) % 50000 }));
const awaitingCache = [];
const accessLog = [];
let cache;

function countVisit(page) {
  if (!cache) {
    cache = net.connect({ host: '127.0.0.1', port: Number(process.env.BACKEND1), noDelay: true });
    cache.setEncoding('utf8').on('data', (text) => {
      for (const line of text.split('\n').slice(0, -1)) awaitingCache.shift()(line.slice(1, -1));
    });
  }
  return new Promise((resolve) => {
    awaitingCache.push(resolve);
    cache.write(`INCR visits:${page}\r\n`);
  });
}

function fetchRelated() {
  return new Promise((resolve, reject) => {
    const target = { host: '127.0.0.1', port: process.env.BACKEND2, path: '/related', agent };
    http.get(target, (reply) => {
      let body = '';
      reply.on('data', (part) => (body += part)).on('end', () => resolve(JSON.parse(body)));
    }).on('error', reject);
  });
}

function formatPrices(rows) {
  const style = { style: 'currency', currency: 'EUR' };
  const shared = process.env.CURED ? new NumberFormat('de-DE', style) : null;
  const lines = [];
  for (const row of rows) {
    const format = shared ?? new NumberFormat('de-DE', style);
    lines.push(`${row.id};${format.format(row.cents / 100)}`);
  }
  return lines;
}

const routes = {
  product: async (id) => ({ visits: await countVisit(id % 50), related: await fetchRelated() }),
  landing: async (id) => ({ visits: await countVisit(id % 50), offer: orders[id % 1500] }),
  export: async () => formatPrices(orders),
  order: async (id) => orders[id % 1500],
};

http.createServer(async (request, response) => {
  const [, route, id] = request.url.split('/');
  try {
    response.end(JSON.stringify(await routes[route](Number(id))));
  } catch (error) {
    response.writeHead(500).end(error.message);
  }
  accessLog.push(`${Date.now()} ${request.url} ${response.statusCode}\n`);
}).listen(Number(process.env.PORT), '127.0.0.1');
setInterval(() => fs.appendFile('access.log', accessLog.splice(0).join('')), 1000);
setTimeout(() => process.exit(0), 120000);
