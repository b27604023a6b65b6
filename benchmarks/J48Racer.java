import java.io.FileReader;
import java.util.Scanner;
import weka.classifiers.trees.J48;
import weka.core.Instances;

/** Loads two ARFF files, then answers each line "fit" or "score" with one line, so that a race times a warm JVM. */
public class J48Racer {
    static Instances read(String path) throws Exception {
        Instances rows = new Instances(new FileReader(path));
        rows.setClassIndex(rows.numAttributes() - 1);
        return rows;
    }

    public static void main(String[] paths) throws Exception {
        Instances train = read(paths[0]), test = read(paths[1]);
        Instances few = new Instances(train, 0, Math.min(700, train.numInstances()));
        J48 tree = new J48();
        for (long start = System.nanoTime(); System.nanoTime() - start < 1e9; ) tree.buildClassifier(few);
        System.out.println("ready");
        for (Scanner commands = new Scanner(System.in); commands.hasNextLine(); ) {
            double right = 0;
            if (commands.nextLine().equals("fit")) tree.buildClassifier(train);
            else for (int row = 0; row < test.numInstances(); row++)
                if (tree.classifyInstance(test.instance(row)) == test.instance(row).classValue()) right++;
            System.out.println(right / test.numInstances());
        }
    }
}
