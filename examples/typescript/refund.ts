// A refund behind approval. Set SECONDKEY_URL and SECONDKEY_KEY, install the SDK as docs/typescript.md says, then: npm start
import { Gate, NotApproved } from "secondkey-sdk";

const refund = new Gate().wrap(
  "refund",
  async ({ order_id, amount }: { order_id: string; amount: number }) => {
    console.log(`Refunded ${amount} on ${order_id}`); // These may have been edited.
    return { refunded: amount };
  },
  { onReview: ({ state, url }) => state === "pending" && console.log(`Waiting for a person at ${url}`) },
);

try {
  await refund({ order_id: process.argv[2] ?? "A-1042", amount: 120 });
} catch (error) {
  if (!(error instanceof NotApproved)) throw error;
  console.log(error.message);
}
