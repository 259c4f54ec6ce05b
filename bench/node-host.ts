// Runs the job in its argument, or without one shows what an idle process holds.
import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { runJob } from './job.ts';

const locate = (file: string) => fileURLToPath(new URL(`../${file}`, import.meta.url));
const read = async (file: string) => new Uint8Array(await readFile(locate(file)));
const host = { ours: 'quant8', peer: 'onnxruntime-web', release: 'release', read, locate };
const job = process.argv[2];
const outcome = job ? await runJob(JSON.parse(job), host) : {};
console.log(JSON.stringify({ ...outcome, peakMegabytes: process.resourceUsage().maxRSS / 1024 }));
