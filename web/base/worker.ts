/** In a worker of either kind that spawn.ts starts. */
export function listenToParent<Message>(listener: (message: Message) => void): void {
  const nodePort = globalThis.process?.getBuiltinModule?.('node:worker_threads').parentPort;
  if (nodePort) {
    nodePort.on('message', listener);
    return;
  }
  globalThis.addEventListener('message', ({ data }) => listener(data));
  // The sender hears nothing of a message that can't be received, but does of an uncaught error.
  globalThis.addEventListener('messageerror', () => {
    throw new Error("a message couldn't be received");
  });
}

/** Node.js's first MessageEvent loads all of `fetch`, which takes as long as starting the engine. */
export function listenToPort<Message>(port: MessagePort, listener: (message: Message) => unknown): void {
  const { on } = port as { on?: (event: 'message', hear: typeof listener) => void };
  if (on) on.call(port, 'message', listener);
  else port.onmessage = ({ data }) => listener(data);
  port.start();
}
