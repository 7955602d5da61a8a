"""All that passes between a fleet's processes.

    link           the connection to NATS, usable from any thread; every failure is a `LinkError`
    streams        the names of streams and subjects, and reading a stream from a known place
    wire           a batch as bytes, checked on arrival
    reports        what a worker tells the hub, in pieces that fit a message
    heartbeats     what each process says of itself; they aren't stored
    searches       the hub's questions to the sites' archives; they aren't stored either
    object_store   checkpoints and the model, where any machine can fetch them

Each partition has two streams: queries from the sensors, and reports from its worker. A full stream
refuses new messages, and a stream is trimmed only behind a checkpoint, so a backlog loses nothing.

A sensor's account may publish only under its own site's subject. So a query's site is read from the
subject, which the server has checked, and never from the message.
"""
