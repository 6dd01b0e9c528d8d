// The same loop from JavaScript or TypeScript, over REST. First: eval "$(boxwright env)", and npm install openai.
//
//     node function_calling.mjs MODEL "Find the 1000th prime by running code."

import OpenAI from "openai";

const [model, task] = process.argv.slice(2);
const { BOXWRIGHT_URL, BOXWRIGHT_API_KEY, BOXWRIGHT_NAMESPACE = "default" } = process.env;

async function boxwright(body) {
  const answer = await fetch(`${BOXWRIGHT_URL}/v1/${BOXWRIGHT_NAMESPACE}/tools?format=openai`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${BOXWRIGHT_API_KEY}` },
    body: JSON.stringify(body),
  });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

const openai = new OpenAI();
const { tools } = await boxwright();
const messages = [{ role: "user", content: task }];
for (let turn = 0; turn < 30; turn++) {
  const reply = (await openai.chat.completions.create({ model, messages, tools })).choices[0].message;
  const { messages: results } = await boxwright({ reply });
  if (results.length === 0) {
    console.log(reply.content);
    break;
  }
  messages.push(reply, ...results);
}
