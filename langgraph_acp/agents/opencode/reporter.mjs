// Tells the client what OpenCode keeps to itself: retries, summaries, tokens and the token limit.

const tell = (sessionId, report) => {
  const frame = { jsonrpc: "2.0", method: "_langgraph_acp/report", params: { sessionId, ...report } };
  process.stdout.write(`${JSON.stringify(frame)}\n`);
};

export const Reporter = async () => {
  const waiting = new Set();
  return {
    async event({ event: { type, properties } }) {
      const { sessionID, status, info } = properties;
      if (type === "session.status" && status.type === "retry") {
        waiting.add(sessionID);
        const seconds = Math.max(0, status.next - Date.now()) / 1000;
        tell(sessionID, { retry: { cause: status.message, attempt: status.attempt, seconds } });
      } else if (type === "session.status" && waiting.delete(sessionID)) {
        // Only after the wait: the failed attempt's last words travel by a slower way than this.
        if (status.type === "busy") tell(sessionID, { restarted: true });
      } else if (type === "message.updated" && info.role === "assistant") {
        const { id, summary, finish, tokens } = info;
        tell(info.sessionID, { message: { id, summary, finish, tokens } });
      }
    },
  };
};
