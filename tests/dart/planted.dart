// Objects in known numbers. It obeys each line of its input, and then prints "done".
import 'dart:async';
import 'dart:convert';
import 'dart:io';
import 'dart:isolate';

class Order {
  final int id;
  Order(this.id);
}

class Receipt {
  final List<int> lines = List.filled(12, 0);
}

class Job {
  final int id;
  Job(this.id);
}

final orders = List.generate(200000, Order.new);
final receipts = <Receipt>[];
var brief = <Object>[];

void churn() => brief = List.generate(20000, Order.new);

// Keeps its jobs for as long as the isolate that started it runs.
void hold(int count, SendPort parent) {
  final jobs = List.generate(count, Job.new);
  ReceivePort().listen((_) => print(jobs.length));
  parent.send(null);
}

Future<void> main(List<String> arguments, [SendPort? parent]) async {
  if (parent != null) return hold(int.parse(arguments.first), parent);
  print('ready ${orders.length} $pid');
  await for (final line in stdin.transform(utf8.decoder).transform(const LineSplitter())) {
    final started = ReceivePort();
    switch (line) {
      case 'churn':
        for (var round = 0; round < 1500; round++) churn();
        brief = [];
      case 'leak':
        Timer.periodic(const Duration(milliseconds: 10), (_) {
          churn();
          receipts.addAll(List.generate(300, (_) => Receipt()));
        });
      case 'promote':
        // Objects that die in the old space call for concurrent marking.
        final window = List<Object?>.filled(150, null);
        for (var round = 0; round < 1500; round++) {
          window[round % window.length] = List.generate(10000, Job.new);
          await Future.delayed(const Duration(milliseconds: 1));
        }
      case 'isolate':
        await Isolate.spawn((port) => hold(3000, port), started.sendPort);
        await started.first;
      case 'group':
        await Isolate.spawnUri(Platform.script, ['5000'], started.sendPort, debugName: 'other');
        await started.first;
    }
    print('done');
  }
  exit(arguments.isEmpty ? 0 : int.parse(arguments.first));
}
