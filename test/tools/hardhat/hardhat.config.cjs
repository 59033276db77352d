// Forks FORK_URL at FORK_BLOCK. It compiles nothing, so it downloads nothing.
module.exports = {
  paths: { cache: process.env.FORK_CACHE },
  networks: { hardhat: { forking: { url: process.env.FORK_URL, blockNumber: Number(process.env.FORK_BLOCK) } } },
};
