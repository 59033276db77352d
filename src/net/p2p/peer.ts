// The eth and snap protocols (ethereum/devp2p, caps/), as far as a client needs them that only downloads storage.
import type { Input } from '@ethereumjs/rlp';
import { type Hash, hashAt, toBytes } from '../../chain/hex.js';
import type { Enode } from './enode.js';
import { malformed, PeerFailed } from './peer-failed.js';
import type { RlpReader } from './rlp-reader.js';
import { type Capability, FIRST_CAPABILITY_CODE, type Identity, Session } from './session.js';

/** How many codes each version of eth takes. snap's follow them. BSC offers only 68, and geth nothing below 69. */
const ETH_CODES = new Map([
  [69, 18],
  [68, 17],
]);
const ETH = { status: 0, getHeaders: 3, getBodies: 5, getTransactions: 9, upgradeStatus: 11, getReceipts: 15 };
const SNAP = { getAccounts: 0, getStorage: 2, getCodes: 4, getNodes: 6 };
/** Requests of the peer's, with the number of lists in the empty answer. An answer has the code after its request's. */
const ETH_REQUESTS = new Map(
  [ETH.getHeaders, ETH.getBodies, ETH.getTransactions, ETH.getReceipts].map((code) => [code, 1]),
);
const SNAP_REQUESTS = new Map(Object.values(SNAP).map((code) => [code, code <= SNAP.getStorage ? 2 : 1]));

const DIAL_MS = 10_000;
const REPLY_MS = 20_000;
const MOST_REQUEST_BYTES = 1 << 20;
/** Enough for a status, a header, or the proofs of a range's two ends. */
const SMALL_BYTES = 128 << 10;
const MOST_PROOF_NODES = 130;

/** An account's storage in one block's state. */
export interface StorageId {
  stateRoot: Hash;
  accountHash: Hash;
}

export interface StorageRange {
  /** Each item is a list of a hashed slot and its value's RLP. */
  slots?: RlpReader;
  proof: Buffer[];
}

interface Awaited {
  code: number;
  /** Absent for a message that is no reply. */
  id?: number;
  mostBytes: number;
  resolve(fields: RlpReader): void;
  reject(error: unknown): void;
}

/** A connection to a node that serves snap. It takes one request at a time, and ends if the node breaks a rule. */
export class Peer {
  readonly #session: Session;
  #eth = 0;
  #isBsc = false;
  #lastId = 0;
  #awaited: Awaited | undefined;
  #end: { error: unknown } | undefined;
  /** Settles once the node has taken us as a peer. */
  readonly ready: Promise<void>;

  /** Without a `genesis`, any chain will do. */
  constructor(
    enode: Enode,
    identity: Identity,
    private readonly genesis: Hash | undefined,
  ) {
    this.#session = new Session(enode, identity, {
      onHello: (offered) => this.#choose(offered),
      onMessage: (code, read) => this.#handle(code - FIRST_CAPABILITY_CODE, read),
      onEnd: (error) => {
        this.#end = { error };
        this.#awaited?.reject(error);
      },
    });
    this.ready = this.#join();
  }

  /** A request that is waiting fails with `error`. */
  close(error?: unknown): void {
    this.#session.end(error);
  }

  async hasBlock(hash: Hash): Promise<boolean> {
    return !(await this.#request(ETH.getHeaders, [[toBytes(hash), 1, 0, 0]], 0)).list().isDone;
  }

  /** The slots from `origin` up to the first that is not below `limit`, or nothing if the node lacks the state. */
  async storageRange(id: StorageId, origin: Buffer, limit: Buffer, bytes: number): Promise<StorageRange | undefined> {
    const fields = [toBytes(id.stateRoot), [toBytes(id.accountHash)], origin, limit, bytes];
    const reply = await this.#request(this.#snap + SNAP.getStorage, fields, bytes);
    const accounts = reply.list();
    const slots = accounts.isDone ? undefined : accounts.list();
    if (!accounts.isDone) throw malformed();
    const proof = reply.strings(MOST_PROOF_NODES);
    return slots?.isDone === false || proof.length > 0 ? { slots, proof } : undefined;
  }

  /** The nodes at the first few of these hex-prefix paths, or nothing if the node lacks the state. */
  async trieNodes(id: StorageId, paths: Uint8Array[], bytes: number): Promise<Buffer[] | undefined> {
    const fields = [toBytes(id.stateRoot), [[toBytes(id.accountHash), ...paths]], bytes];
    const nodes = (await this.#request(this.#snap + SNAP.getNodes, fields, bytes)).strings(paths.length);
    const lacking = nodes.findIndex((node) => node.length === 0);
    if (lacking >= 0) nodes.length = lacking;
    return nodes.length > 0 ? nodes : undefined;
  }

  get #snap(): number {
    return ETH_CODES.get(this.#eth) ?? 0;
  }

  #choose(offered: Capability[]): Capability[] {
    const offers = (name: string, version: number) => offered.some((one) => one[0] === name && one[1] === version);
    if (!offers('snap', 1))
      throw new PeerFailed('does not offer snap/1 (a BSC fast node does not, nor one with --disablesnapprotocol)');
    const eth = [...ETH_CODES.keys()].find((version) => offers('eth', version));
    if (eth === undefined) throw new PeerFailed('offers neither eth/68 nor eth/69');
    this.#eth = eth;
    this.#isBsc = eth === 68 && offered.some(([name]) => name === 'bsc');
    return [
      ['eth', eth],
      ['snap', 1],
    ];
  }

  /** We repeat the peer's network and fork id, and claim to stand at the genesis, so that it asks us for nothing. */
  async #join(): Promise<void> {
    const status = await this.#await({ code: ETH.status, mostBytes: SMALL_BYTES }, DIAL_MS);
    const version = status.number();
    const network = status.bytes();
    if (version === 68) for (const _ of ['difficulty', 'head']) status.bytes();
    const genesis = status.bytes(32);
    const forkId = status.strings(2);
    if (hashAt(genesis) !== (this.genesis ?? hashAt(genesis))) {
      throw new PeerFailed(`is on another chain than --rpc (its genesis is ${hashAt(genesis)}, not ${this.genesis})`);
    }
    const fields = this.#eth === 68 ? [1, genesis, genesis, forkId] : [genesis, forkId, 0, 0, genesis];
    this.#send(ETH.status, [this.#eth, network, ...fields]);
    // BSC's second status, which asks for no transactions.
    if (this.#isBsc) this.#send(ETH.upgradeStatus, [[1]]);
    // A node may find that it is full only now, and any answer shows that it has not.
    await this.hasBlock(hashAt(genesis));
  }

  #send(code: number, fields: Input): void {
    this.#session.send(FIRST_CAPABILITY_CODE + code, fields);
  }

  /** A node may go a tenth over the `bytes` that it was asked for, and does not count RLP's headers. */
  #request(code: number, fields: Input[], bytes: number): Promise<RlpReader> {
    const id = ++this.#lastId;
    this.#send(code, [id, ...fields]);
    return this.#await({ code: code + 1, id, mostBytes: 1.5 * bytes + SMALL_BYTES }, REPLY_MS);
  }

  async #await(wanted: Omit<Awaited, 'resolve' | 'reject'>, patienceMs: number): Promise<RlpReader> {
    if (this.#end) throw this.#end.error;
    const timer = setTimeout(() => this.close(new PeerFailed(`did not answer in ${patienceMs / 1000} s`)), patienceMs);
    try {
      return await new Promise((resolve, reject) => {
        this.#awaited = { ...wanted, resolve, reject };
      });
    } finally {
      clearTimeout(timer);
    }
  }

  /** Blocks, transactions and all else that nobody asked for are skipped undecoded. */
  #handle(code: number, read: (most: number) => RlpReader): void {
    const awaited = this.#awaited;
    const lists = ETH_REQUESTS.get(code) ?? SNAP_REQUESTS.get(code - this.#snap);
    if (lists) this.#send(code + 1, [read(MOST_REQUEST_BYTES).bytes(), ...Array.from({ length: lists }, () => [])]);
    if (code !== awaited?.code) return;
    const fields = read(awaited.mostBytes);
    if (awaited.id !== undefined && fields.number() !== awaited.id) throw malformed();
    this.#awaited = undefined;
    awaited.resolve(fields);
  }
}
