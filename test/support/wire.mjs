// What a client of the server sends and reads.
export const envelope = ([method, ...params], id = 0) => ({ jsonrpc: '2.0', id, method, params });

/** The events of a server-sent stream, as `{ event, id, data }`. */
export async function* eventsOf(response) {
  let rest = '';
  for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
    const blocks = (rest + chunk).split('\n\n');
    rest = blocks.pop();
    for (const block of blocks.filter((block) => !block.startsWith(':'))) {
      const fields = Object.fromEntries(block.split('\n').map((line) => /^(\w+): (.*)$/s.exec(line).slice(1)));
      yield { ...fields, data: JSON.parse(fields.data) };
    }
  }
}
