import assert from 'node:assert/strict'
import { Sandbox } from '@e2b/code-interpreter'

const patient = { timeoutMs: 3_000_000, requestTimeoutMs: 3_000_000 }
const sandbox = await Sandbox.connect(process.env.SANDBOX, patient)

const lines = []
const onStdout = (message) => lines.push(message.line)
const execution = await sandbox.runCode("print('é'); {'a': [1]}", { ...patient, onStdout })
assert.deepEqual([lines, execution.text, execution.results[0].json], [['é\n'], "{'a': [1]}", { a: [1] }])
assert.equal((await sandbox.runCode("'x' * 3_000_000", patient)).text, 'x'.repeat(3_000_000))
assert.equal((await sandbox.runCode('unknown', patient)).error.name, 'NameError')

const [python] = await sandbox.listCodeContexts()
assert.deepEqual(python, { id: 'python', language: 'python', cwd: '/home/user' })
assert.equal((await sandbox.runCode('6 * 7', { ...patient, context: python })).text, '42')
await sandbox.removeCodeContext('bash')
console.log('done')
