# The RoCEv2 device.
core_sources += files(
    '../roce/adapter.c', '../roce/commands.c', '../roce/engine.c', '../roce/fpga.c',
    '../roce/groups.c', '../roce/icrc.c', '../roce/memory.c', '../roce/qp.c', '../roce/queues.c',
    '../roce/requester.c', '../roce/responder.c', '../mad/agent.c', '../mad/cm.c',
    '../mad/messages.c', 'device.c', 'gids.c', 'local.c', 'qp1.c', 'services.c', 'tap.c', 'udp.c',
)
