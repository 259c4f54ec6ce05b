// Preloaded into a test run, this saves each small model that the tests load into the folder QUANT8_SEEDS.
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { InferenceSession } from 'quant8';

const largest = 4096;
const { create } = InferenceSession;

InferenceSession.create = (model, ...rest) => {
  if (model instanceof Uint8Array && model.length <= largest) {
    writeFileSync(join(process.env.QUANT8_SEEDS, createHash('sha1').update(model).digest('hex')), model);
  }
  return create.call(InferenceSession, model, ...rest);
};
