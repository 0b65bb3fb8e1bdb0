// Stands in for a partner's API, which answers after a while: node partner.js MILLISECONDS.
'use strict';
const http = require('node:http');
const process = require('node:process');
const { setTimeout } = require('node:timers');

const delay = Number(process.argv[2]);
http.createServer((request, response) => {
  setTimeout(() => response.end('accepted'), delay * (0.8 + 0.4 * Math.random()));
}).listen(Number(process.env.PORT), '127.0.0.1');
setTimeout(() => process.exit(0), 120000);
