// Forks the workers, enqueues a job per recipient, and exits when the queue is empty.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { Queue, Worker } from 'bullmq';
import { parse } from 'csv-parse';
import Redis from 'ioredis';
import nodemailer from 'nodemailer';
import nunjucks from 'nunjucks';

const OPTIONS = ['recipients', 'templates', 'smtp-port', 'redis-port', 'connections', 'processes'];
const JOBS_PER_BULK = 500;

const { values: options } = parseArgs({
  options: Object.fromEntries(OPTIONS.map((name) => [name, { type: 'string' }])),
});
const connection = new Redis({
  host: '127.0.0.1', port: Number(options['redis-port']), maxRetriesPerRequest: null,
});

function compile(name) {
  const environment = new nunjucks.Environment([], { autoescape: name.endsWith('.html') });
  const source = readFileSync(join(options.templates, name), 'utf8');
  return nunjucks.compile(source, environment, name, true);
}

function work(maxConnections) {
  const templates = ['subject.txt', 'body.txt', 'body.html'].map(compile);
  const transport = nodemailer.createTransport({
    host: '127.0.0.1', port: Number(options['smtp-port']), name: 'client.example.com',
    pool: true, maxConnections, maxMessages: Infinity,
  });
  const send = async ({ data: row }) => {
    const [subject, text, html] = templates.map((template) => template.render(row));
    await transport.sendMail({
      from: 'reports@example.com', to: { name: row.name, address: row.email },
      subject, text, html, textEncoding: 'base64', // measured faster than quoted-printable
      headers: {
        'List-Unsubscribe': `<${row.opt_out_url}>`,
        'List-Unsubscribe-Post': 'List-Unsubscribe=One-Click',
      },
    });
  };
  // Twice as many jobs as connections, so that no connection waits for Redis.
  new Worker('reports', send, { connection, concurrency: 2 * maxConnections });
  process.on('disconnect', () => process.exit());
}

async function enqueue(queue) {
  let jobs = [];
  for await (const row of createReadStream(options.recipients).pipe(parse({ columns: true }))) {
    jobs.push({ name: 'report', data: row, opts: { jobId: `r${row.id}`, attempts: 10, backoff: 1000 } });
    if (jobs.length === JOBS_PER_BULK) {
      await queue.addBulk(jobs);
      jobs = [];
    }
  }
  if (jobs.length) await queue.addBulk(jobs);
}

async function main() {
  const processes = Number(options.processes);
  const workers = Array.from({ length: processes }, (_, index) => {
    const share = Math.floor((Number(options.connections) + index) / processes);
    return fork(fileURLToPath(import.meta.url), process.argv.slice(2), {
      env: { ...process.env, WORKER_CONNECTIONS: share },
    });
  });
  const exits = workers.map((worker) => once(worker, 'exit'));
  const queue = new Queue('reports', { connection });
  await enqueue(queue);
  while (await queue.getJobCountByTypes('waiting', 'active', 'delayed')) await sleep(250);
  // Waiting for the workers is what adds their CPU time to this process's.
  workers.forEach((worker) => worker.kill());
  await Promise.all(exits);
  await queue.close();
  connection.disconnect();
}

await (process.send ? work(Number(process.env.WORKER_CONNECTIONS)) : main());
