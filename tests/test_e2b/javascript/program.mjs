import assert from 'node:assert/strict'
import { CommandExitError, Sandbox, Secret, Template, Volume } from 'e2b'

const sandbox = await Sandbox.create({ metadata: { by: 'node & co' }, envs: { GREETING: 'hello' } })
const { commands, files, pty } = sandbox

assert.equal((await commands.run('echo $GREETING $USER')).stdout, 'hello user\n')
await assert.rejects(commands.run('exit 3'), (error) => error instanceof CommandExitError && error.exitCode === 3)
const cat = await commands.run('cat', { background: true, stdin: true })
await commands.sendStdin(cat.pid, 'one ')
const input = commands.streamInput(cat.pid)
await Promise.all([input.send('two '), input.send('three')])
await input.close()
await commands.closeStdin(cat.pid)
assert.equal((await cat.wait()).stdout, 'one two three')

let screen = ''
const terminal = await pty.create({ cols: 97, rows: 31, onData: (data) => (screen += Buffer.from(data)) })
await pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
await terminal.wait()
assert.match(screen, /31 97/)

await files.makeDir('work')
const { promise: written, resolve } = Promise.withResolvers()
const watch = await files.watchDir('work', (event) => event.type === 'write' && resolve(event.name))
await files.write([{ path: '/home/user/work/a b', data: 'one' }, { path: 'work/é', data: 'two' }])
assert.equal(await written, 'a b')
await watch.stop()
assert.deepEqual((await files.list('work')).map((entry) => entry.name), ['a b', 'é'])
assert.equal(await (await fetch(await sandbox.downloadUrl('work/é', { useSignatureExpiration: 600 }))).text(), 'two')

await sandbox.setTimeout(900_000)
assert.equal(await sandbox.pause(), true)
const [listed] = await Sandbox.list({ query: { metadata: { by: 'node & co' } } }).nextItems()
assert.equal(listed.state, 'paused')
const again = await Sandbox.connect(listed.sandboxId)
assert.equal(await again.files.read('work/a b'), 'one')
assert.equal((await again.getMetrics()).at(-1).cpuCount, 1)
const [fork] = await again.fork()
assert.equal(await fork.files.read('work/é'), 'two')

const volume = await Volume.create('from-node')
await volume.writeFile('/note', 'kept')
assert.equal(await volume.readFile('/note'), 'kept')
assert.equal((await Secret.create('from-node', 'value')).name, 'from-node')
assert.deepEqual([await Template.exists('base'), await Template.exists('absent')], [true, false])

await Promise.all([fork.kill(), sandbox.kill(), Volume.destroy(volume.volumeId), Secret.destroy('from-node')])
assert.equal(await sandbox.isRunning(), false)
console.log('done')
