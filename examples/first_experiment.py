"""A whole experiment in one call. Run it again, with more rounds, and it goes on."""

import fedsuite as fs

fs.configure()
experiment = fs.simulation.Experiment(
    task="emnist_character",
    model="2nn",
    server_optimizer="yogi",
    total_rounds=10,
    output_dir="runs/first",
)
last = fs.simulation.train(experiment)
accuracy = last.row["eval/sparse_categorical_accuracy"]
print(f"Accuracy on synthetic data: {accuracy}. See {last.folder / 'report.html'}")
