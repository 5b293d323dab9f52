// What the page stores, and what it exchanges with the computer.

type Bytes = Uint8Array<ArrayBuffer>;

/** A tone, and text in it. */
type Run = [tone: string, text: string];
/** A label or the kind of a line of input, and then the text. */
type Row = [margin: string, runs: Run[]];

interface Offer {
  reach: string;
  label: string;
  covers: string;
}

/** A card, laid out by `src/screen.rs`. Times are on the computer's clock. */
interface CardScreen {
  title: string;
  risk: Run;
  code: string;
  preview: string;
  origin: string;
  input: Row[];
  details: Row[];
  facts: Row[];
  offers: Offer[];
  deny: string;
  createdAt: number;
  expiresAt: number;
  missed: boolean;
}

/** A request that the page holds. */
interface Card {
  id: string;
  hash: string;
  screen: CardScreen;
  /** The answer that is on its way. */
  sent?: { answer: Answer; postedAt: number };
  /** Why the last answer did not count. */
  problem?: string;
  /** How it ended, once it has left the queue. */
  ended?: string;
}

interface Assertion {
  authenticatorData: string;
  clientData: string;
  signature: string;
}

interface Answer {
  t: "answer";
  id: string;
  request: string;
  decision: "once" | "session" | "deny";
  via: "biometry" | "dialog";
  answeredAt: number;
  approvald: { reach?: string; note: string; passkey?: Assertion };
}

/** What the computer adds to its list of waiting requests. */
interface Status {
  at: number;
  heard: number;
  page: string;
  pushKey: string;
  pushProblem: string;
  ended: Record<string, string>;
  rejected: Record<string, { answeredAt: number; why: string }>;
}

interface RequestMessage {
  t: "request";
  id: string;
  approvald?: { screen?: string };
}

interface WaitingMessage {
  t: "approvald/waiting";
  ids: string[];
  phone?: Status;
}

interface Hello {
  t: string;
  v: string;
  role: string;
  name: string;
  x: string;
  spk: string;
  peer?: string;
  approvald?: { at: number; page?: string; passkey?: string };
}

/** This phone's keys. */
interface Keys {
  sealing: CryptoKey;
  signing: CryptoKey;
  x: string;
  spk: string;
}

/** The same, with the private halves encrypted under a key that cannot be exported. */
interface StoredKeys {
  wrapper: CryptoKey;
  sealing: { iv: Bytes; wrapped: ArrayBuffer };
  signing: { iv: Bytes; wrapped: ArrayBuffer };
  x: string;
  spk: string;
}

interface Pairing {
  /** The computer's name and public keys. */
  computer: { name: string; x: string; spk: string };
  /** What the computer calls this phone. */
  name: string;
  relay: string;
  toApprover: string;
  toRequester: string;
  safetyNumber: string;
  passkeyId: ArrayBuffer;
  keys: StoredKeys;
  /** The computer has been heard from, so the pairing was confirmed there. */
  confirmed: boolean;
}

/** One screen of the page. `update` brings it up to date in place. */
interface View {
  element: HTMLElement;
  update(): void;
}
