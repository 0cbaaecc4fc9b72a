/* The subcommands of shfi. Each takes its own name as argv[0], and returns an exit status. */
#pragma once

int command_bench(int argc, char **argv);
int command_capture(int argc, char **argv);
int command_decode(int argc, char **argv);
int command_demo(int argc, char **argv);
int command_dm(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_fault(int argc, char **argv);
int command_hub(int argc, char **argv);
int command_mpirun(int argc, char **argv);
int command_ping(int argc, char **argv);
int command_regs(int argc, char **argv);
int command_run(int argc, char **argv);
int command_stat(int argc, char **argv);
int command_testpmd(int argc, char **argv);
int command_verbs(int argc, char **argv);
