// Answers its parent's calls from Hardhat's own network. Hardhat's CLI, which has the telemetry and the downloads, never runs.
const { provider } = require('hardhat').network;

process.on('message', (call) =>
  provider.request(call).then(
    (result) => process.send({ result }),
    (error) => process.send({ error: error.message }),
  ),
);
